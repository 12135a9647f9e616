site_name: olps-gym
strict: true
use_directory_urls: false  # so that the site also opens straight from the disk
theme:
  name: readthedocs
  highlightjs: false  # it would come from another host; Pygments colours the code instead
  navigation_depth: 3
extra_css: [site.css]
hooks: [scripts/site_hooks.py]
watch: [README.md, CHANGELOG.md]

nav:
  - Overview: index.md
  - Guides:
      - Tutorial: tutorial.md
      - From other libraries: migrating.md
      - Backtests: evaluation.md
      - Learned agents: agents.md
      - JAX: jax.md
      - Many markets: many-markets.md
      - Trading: trading.md
      - Mandates: mandates.md
      - Ranking by a forecast: forecasts.md
      - The account: account.md
      - A retirement plan: retirement.md
      - Studies: studies.md
      - The task suites: suite.md
      - Your own tasks: own-tasks.md
  - Reference:
      - Environment: environment.md
      - Data: data.md
      - Baselines: baselines.md
      - bayes-kelly: bayes-kelly.md
      - direct: direct.md
      - AlphaStock and DeepTrader: alphastock-deeptrader.md
      - Reports: reports.md
      - Statistics: statistics.md
      - Glossary: glossary.md
      - API: reference.md
      - Architecture: architecture.md
      - Changelog: changelog.md
  - Results:
      - Leaderboard of core-v1: leaderboard.md
      - Leaderboard of finance-v1: leaderboard-finance.md
      - Real markets: results.md
      - Performance: performance.md

not_in_nav: /repository/

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., baselines, agents]
          options:
            allow_inspection: false  # read the source, and import nothing
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            docstring_section_style: list
            docstring_options:  # one entry may describe several arguments
              warn_unknown_params: false
              warn_missing_types: false

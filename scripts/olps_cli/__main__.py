from olps_cli.app import main

main()

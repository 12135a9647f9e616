"""What can be done with an asset at a close."""

TRADABLE = 0
FROZEN = 1  # in a gap: the holding can be neither bought nor sold
ABSENT = 2  # not listed: any holding is sold at the last price

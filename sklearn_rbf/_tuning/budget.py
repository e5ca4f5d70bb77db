"""The sample sizes and margins of every search, each with its reason."""

# Rows that rank candidates, and calibrate a classifier, about as well as all of them would.
SCORED_ROWS = 8000
# Rows for one of many trial fits: tens of milliseconds, and the same ranking as on the whole.
TRIAL_ROWS = 2000
# More rows than this for each unit hardly change which layer or which units are best.
ROWS_A_UNIT = 12
# No choice looks at more rows than this, except where the centres need more.
SAMPLED_ROWS = 2**16
# A network of few units resolves no finer detail than a full network on this many rows.
MAP_ROWS = 1200
# Rows in a block of the kernel search, and in all its blocks. In space fewer rows are at a block's
# edge, and there are fewer parameters to settle.
BLOCKS, SPATIAL_BLOCKS = (400, 6000), (200, 2400)
# Groups tell as little as a few rows would, but a block must span several.
GROUPED_BLOCKS = 280, 3000
# Up to this many features may be coordinates in space.
SPATIAL = 3

# Margins are shares of a loss that a later candidate must gain, so the safest are listed first.
# Closer than this is a tie, so that rounding decides nothing.
TIE = 1e-6
# A walk over a scale is not worth another step for less.
SLIGHT = 2e-3
# Losses jump by about this much where units are placed or picked afresh.
CHANCE = 5e-3
# The price of twice the units, or of a less plain map or rule.
WORTH_IT = 1e-2


# Validation cannot tell two tuned models apart by fewer nats than this.
UNCLEAR = 3.0

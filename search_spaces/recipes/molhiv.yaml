# ogbg-molhiv. No value is tuned to it.
include: molecules

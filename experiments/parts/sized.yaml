# @package _global_
# A study lists its `sizes`, and `size=paper` on the command line chooses another.
size: small
plant: ${sizes.${size}.plant}
simulation: ${sizes.${size}.simulation}
seeds: ${sizes.${size}.seeds}
overrides: ${sizes.${size}.overrides}

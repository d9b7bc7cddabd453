# Exact inputs give exactly 0 or 1. A true sigmoid never gets there.
inputs a, b
outputs y

let bit(x) = x == 0 or x == 1

assume bit(a) and bit(b)

both_on: a == 1 and b == 1 -> y == 1
one_off: a == 0 or b == 0 -> y == 0

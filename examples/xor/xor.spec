inputs a, b
outputs y

let bit(x) = x == 0 or x == 1

same: bit(a) and b == a -> y == 0
different: bit(a) and b == 1 - a -> y == 1
tent: 0 <= a + b <= 2 -> y == 1 - abs(a + b - 1)
never_above_one: y <= 1    # for all real a and b
halfway: exists y == 0.5 and a == b

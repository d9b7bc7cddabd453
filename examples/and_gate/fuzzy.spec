# Inputs within 0.2 of 0 or 1 give an output within 0.2 of their AND.
inputs a, b
outputs y

let tolerance = 0.2
let truthy(x) = abs(1 - x) <= tolerance
let falsy(x) = abs(x) <= tolerance

assume truthy(a) or falsy(a)
assume truthy(b) or falsy(b)

both_on: truthy(a) and truthy(b) -> truthy(y)
one_off: falsy(a) or falsy(b) -> falsy(y)

inputs distance[2]
outputs p[3]

let left = 0
let right = 2

assume 0 <= distance <= 1

confident: distance[0] >= distance[1] + 0.6 -> p[left] >= 0.9
never_certain: max(p) <= 0.999
never_wrong: distance[0] > distance[1] -> argmax(p) != right

inputs angle, speed
outputs torque

assume abs(angle) <= 1 and abs(speed) <= 1

pushes_back: angle >= 0.3 and speed >= -0.2 -> torque <= -0.3
gentle: abs(angle) <= 0.05 and abs(speed) <= 0.05 -> abs(torque) <= 0.25
at_rest: angle == 0 and speed == 0 -> torque == 0
strong: exists torque > 0.95

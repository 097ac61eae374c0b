"""Nearly all the time goes to one line of a function that another calls."""


def scramble(value):
    seed = value | 1
    mixed = pow(seed, 3**400, 10**100 + 267)  # HOT
    return mixed


def work(value):
    for _ in range(100):
        value = scramble(value)  # CALL
    return value


print("ready", flush=True)
while True:
    work(3)

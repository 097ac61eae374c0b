// Nearly all the time goes to one line of a function that the optimiser inlines.
function scramble(value) {
    const seed = value | 1;
    const mixed = ((((((seed * 3 + 1) % 1009) * 5 + 2) % 1013) * 7 + 3) % 1019 * 9 + 4) % 1021; // HOT
    return mixed;
}

function work(rounds) {
    let value = 1;
    for (let i = 0; i < rounds; i++)
        value = scramble(value); // CALL
    return value;
}

for (let i = 0; i < 2000; i++)
    work(100);
let calls = 0;
for (;;) {
    work(20000);
    if (++calls === 3000)
        require("fs").writeSync(1, "ready\n");
}

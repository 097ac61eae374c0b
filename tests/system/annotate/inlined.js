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

// Called from the event loop, as a server's handlers are. By then the last tier has long had its turn.
const READY_MICROSECONDS = 700000;
let ready = false;
function turn() {
    Array.from([50000], work); // which keeps `work` itself from being inlined
    if (!ready && process.cpuUsage().user > READY_MICROSECONDS) {
        ready = true;
        console.log("ready");
    }
    setImmediate(turn);
}
turn();

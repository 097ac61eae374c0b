// Nearly all the time goes to one line of a function that the optimiser inlines.
function scramble(value, options) {
    const seed = value | options.bit; // DEOPT
    const mixed = ((((((seed * 3 + 1) % 1009) * 5 + 2) % 1013) * 7 + 3) % 1019 * 9 + 4) % 1021; // HOT
    return mixed;
}

function work(options) {
    let value = 1;
    for (let i = 0; i < 50000; i++)
        value = scramble(value, options); // CALL
    return value;
}

// Called from the event loop, as a server's handlers are. By then the last tier has long had its turn.
const READY_MICROSECONDS = 700000;
let ready = false;
let options = { bit: 1 };
process.on("SIGUSR2", () => (options = { other: "shape", bit: 1 }));
function turn() {
    Array.from([options], work); // which keeps `work` itself from being inlined
    if (!ready && process.cpuUsage().user > READY_MICROSECONDS) {
        ready = true;
        console.log("ready");
    }
    setImmediate(turn);
}
turn();

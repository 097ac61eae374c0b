// Counts primes for as many seconds as the argument says. Runs on Deno and on Bun.
function isPrime(n) {
    for (let d = 2; d * d <= n; d++) if (n % d === 0) return false;
    return true;
}

function countPrimes(limit) {
    let count = 0;
    for (let n = 2; n < limit; n++) if (isPrime(n)) count++;
    return count;
}

const end = Date.now() + 1000 * process.argv[2];
while (Date.now() < end) countPrimes(200000);

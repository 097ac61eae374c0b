<?php
// Counts primes for as many seconds as the argument says.
class Primes
{
    function isPrime(int $n): bool
    {
        for ($d = 2; $d * $d <= $n; $d++) {
            if ($n % $d === 0) return false;
        }
        return true;
    }

    function countPrimes(int $limit): int
    {
        $count = 0;
        for ($n = 2; $n < $limit; $n++) {
            if ($this->isPrime($n)) $count++;
        }
        return $count;
    }
}

for ($end = microtime(true) + $argv[1]; microtime(true) < $end;) (new Primes)->countPrimes(200000);

// Counts primes for as many seconds as the argument says.
using System;
using System.Runtime.CompilerServices;

static class Primes
{
    [MethodImpl(MethodImplOptions.NoInlining)]
    static bool IsPrime(int n)
    {
        for (int d = 2; d * d <= n; d++)
            if (n % d == 0) return false;
        return true;
    }

    static int CountPrimes(int limit)
    {
        int count = 0;
        for (int n = 2; n < limit; n++)
            if (IsPrime(n)) count++;
        return count;
    }

    static void Main(string[] args)
    {
        for (var end = DateTime.UtcNow.AddSeconds(int.Parse(args[0])); DateTime.UtcNow < end;) CountPrimes(200000);
    }
}

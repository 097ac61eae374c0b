%% Counts primes for as many seconds as the argument says.
-module(primes).
-export([main/1]).

is_prime(N, D) when D * D > N -> true;
is_prime(N, D) when N rem D =:= 0 -> false;
is_prime(N, D) -> is_prime(N, D + 1).

count_primes(1, Count) -> Count;
count_primes(N, Count) ->
    case is_prime(N, 2) of
        true -> count_primes(N - 1, Count + 1);
        false -> count_primes(N - 1, Count)
    end.

repeat_until(End) ->
    count_primes(100000, 0),
    erlang:monotonic_time(millisecond) < End andalso repeat_until(End).

main([Seconds]) -> repeat_until(erlang:monotonic_time(millisecond) + 1000 * list_to_integer(Seconds)).

# Counts primes for as many seconds as the argument says.
class Primes
  def is_prime(n)
    d = 2
    while d * d <= n
      return false if n % d == 0
      d += 1
    end
    true
  end

  def count_primes(limit)
    (2...limit).count { |n| is_prime(n) }
  end
end

finish = Time.now + ARGV[0].to_f
Primes.new.count_primes(500_000) while Time.now < finish

; Three ways to keep a CPU busy. Which costs the most?

(define (fibonacci n)
  (if (< n 2) n (+ (fibonacci (- n 1)) (fibonacci (- n 2)))))

(define (divides d n) (= (% n d) 0))
(define (has-factor n from to)
  (if (< from to)
      (+ (has-factor n from (/ (+ from to) 2)) (has-factor n (+ (/ (+ from to) 2) 1) to))
      (divides from n)))
(define (is-prime n) (= (has-factor n 2 (- n 1)) 0))
(define (count-primes from to)
  (if (< to from) 0 (+ (is-prime from) (count-primes (+ from 1) to))))

(define (gcd a b) (if b (gcd b (% a b)) a))
(define (count-coprimes n k)
  (if k (+ (= (gcd n k) 1) (count-coprimes n (- k 1))) 0))
(define (totient n) (count-coprimes n n))
(define (sum-totients n) (if n (+ (totient n) (sum-totients (- n 1))) 0))

(define (main)
  (+ (fibonacci 12) (+ (count-primes 100 104) (sum-totients 10))))

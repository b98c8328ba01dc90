require ["fileinto", "mailbox", "relational", "comparator-i;ascii-numeric"];

# Sieve reads only the digits before the point, so compare with a whole number.
if header :value "ge" :comparator "i;ascii-numeric" "X-Spam-Score" "8" {
    fileinto :create "Junk";
    stop;
}

require ["copy", "environment", "imapsieve", "variables", "vnd.dovecot.pipe"];

# Deleting spam, or sorting it into another spam folder, does not say that it is good mail.
# Add the names that your users' mail programs give to these folders.
if environment :contains "imap.mailbox" [
  "Trash", "Deleted", "Junk", "Spam", "Papierkorb", "Gelöscht", "Corbeille", "supprim", "Papelera", "eliminad",
  "Cestino", "Lixeira", "Prullen", "Verwijderd"
] {
  stop;
}
if environment :matches "imap.mailbox" ["Bin", "*/Bin", "*.Bin"] {
  stop;
}

if environment :matches "imap.user" "*" {
  pipe :copy "filterd-report" ["ham", "${1}"];
}

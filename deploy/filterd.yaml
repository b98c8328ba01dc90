# filterd's settings. Every one is optional. To change one, remove the `#` before its key.
# Each shows its default, or an example where its comment says what happens when it is unset.

# The directory for models and the SQLite store. Unset, `~/.local/state/filterd`.
#state: /var/lib/filterd

# A PostgreSQL URL, in place of SQLite in the state directory.
#store: 'postgresql://filterd@db.example.org/filterd'

# Where the SMTP proxy listens. With no mail listener set, 127.0.0.1:10025.
#smtp: '127.0.0.1:10025'

# Where the SMTP listener for your users' outgoing mail is. It relays mail unchanged.
#smtp_outbound: '127.0.0.1:10028'

# The next hop, for filtered mail, released mail and digests. Unset, 127.0.0.1:10026.
#relay: '127.0.0.1:10026'

# Where the milter listens.
#milter: '127.0.0.1:10027'

# Where the spamd protocol is served.
#spamd: '127.0.0.1:10783'

# Where metrics, health checks and the web page are served.
#http: '127.0.0.1:8025'

# Processes that scan mail. Each can fill one core.
#workers: 1

# Who may connect to the SMTP, milter and spamd listeners. The proxy relays for them.
#clients: [127.0.0.0/8, '::1/128']

# The group that may use `unix:` listeners. Unset, filterd's.
#socket_group: postfix

# The name in SMTP greetings. Unset, this machine's.
#hostname: mx.example.org

# The name on the `Authentication-Results` headers to trust. Unset, none is trusted.
#authserv_id: mx.example.org

# Accept reports through spamd's TELL, which has no password.
#spamd_tell: false

# Score thresholds, actions and sender lists.
policy:
  # Trial mode: tag spam, but hold and reject nothing.
  #tag_only: false

  # The score from which mail is tagged. 5.0 keeps the false-positive budget.
  #tag_at: 5.0

  # The score from which mail is held. `certain` is the strict threshold that training sets.
  #quarantine_at: certain

  # The score from which the milter refuses mail with a 5xx.
  #reject_at: never

  # Mailbox names, in any domain, whose mail is never held or rejected.
  #tag_only_for: [postmaster, abuse]

  # Verified From addresses and domains, and client networks, that are never spam.
  #allow: [billing@example.com]

  # From or envelope addresses and domains, and client networks, that are always spam.
  #block: [spam.example]

  # The mildest action for mail that hits a test or rule: `tag`, `quarantine` or `reject`. `score`
  # turns a default override off.
  #overrides: {RISKY_ATTACHMENT: quarantine}

  # Up to 40 characters to put before the subject of tagged mail. It breaks DKIM on forwarded mail.
  # Unset, none.
  #subject_prefix: '[SPAM]'

  # The mailbox of each alias that the mail server does not expand before filterd.
  #aliases: {info@example.org: ann@example.org}

  # The three thresholds, `allow`, `block` and `overrides` for one domain or address.
  #recipients: {sales@example.org: {tag_at: 7, quarantine_at: never}}

# Your domains, people and relays.
site:
  # Your own domains, with their subdomains. Mail that imitates them is tagged.
  #domains: [example.org]

  # People whose name is tagged when it comes from an unknown outside address. Needs `domains`.
  #protected_names: [Margaret Hale]

  # Addresses and networks of backup MX hosts and gateways. The client is the hop before them.
  #trusted_relays: [203.0.113.25]

  # Mailing lists and forwarders whose SPF or DKIM pass excuses a DMARC failure.
  #trusted_forwarders: [lists.example.net]

# SPF, DKIM, DMARC and blocklists.
dns:
  # Verify SPF, DKIM and DMARC, and query the blocklists. If false, no query is sent.
  #enabled: false

  # The resolvers to query. Unset, those in `/etc/resolv.conf`.
  #nameservers: ['127.0.0.1:53']

  # The deadline for all of one message's lookups.
  #timeout_seconds: 2

  # DNS blocklists of client addresses.
  #ip_blocklists: [bl.example]

  # DNS blocklists of the domains in links.
  #domain_blocklists: [dbl.example]

# Size limits and timeouts.
limits:
  # The largest message, in MiB. Keep it above the mail server's own limit.
  #message_megabytes: 50

  # Recipients of one message.
  #recipients: 1000

  # Open connections to each listener, in each worker.
  #connections: 2000

  # How long an SMTP or spamd client may take for one command or one message.
  #idle_seconds: 300

  # The same for the milter, which is idle while the sender uploads.
  #milter_idle_seconds: 7200

  # How long the next hop may take to answer one command.
  #relay_seconds: 240

  # How long a worker or a scan may be unresponsive before the worker is replaced.
  #hang_seconds: 30

  # How long SIGTERM waits for messages in progress.
  #drain_seconds: 25

# Quarantined mail.
quarantine:
  # The quarantine's size limit. Above it, spam is tagged and delivered.
  #max_megabytes: 2000

  # `filterd quarantine expire` deletes held mail older than this. Unset, it is kept indefinitely.
  #retention_days:

  # The From address of digests. Unset, postmaster at each recipient's domain.
  #digest_sender:

  # How long a self-service link works.
  #link_days: 14

# The record of verdicts.
history:
  # The maximum number of stored verdicts.
  #max_rows: 1000000

  # How long a verdict is stored.
  #days: 30

# Spam and ham reports.
reports:
  # How long a user's report applies. An administrator's never expires.
  #user_days: 90

  # The maximum number of reports per user. The oldest are deleted first.
  #max_per_user: 1000

  # Also learn, at a low weight, from hashed samples of mail that nobody corrected.
  #learn_from_traffic: true

# The web page and the HTTP API.
web:
  # The console's password. Unset, nobody can log in.
  #password:

  # The token for the whole HTTP API, including site-wide reports.
  #api_token:

  # A token that can only send users' reports, for Dovecot.
  #report_token:

  # Where recipients reach the web page, for the links in digests.
  #url:

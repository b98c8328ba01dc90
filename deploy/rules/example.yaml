# A start for your own rules: filterd train --rules example.yaml --spam ... --ham ...
# Rules have no scores. Training learns what each is worth at your site.
rules:
  SUBJECT_URGENT:
    header: Subject
    pattern: '\b(urgent|act now|final notice|last chance)\b'
    description: the subject presses for haste
  SUBJECT_SHOUTS:
    header: Subject
    pattern: '(?-i)^[^a-z]{12,}$'
  FROM_MANY_DIGITS:
    header: From
    pattern: '\d{4,}\w*@'
  TO_UNDISCLOSED:
    header: To
    pattern: 'undisclosed|recipients? ?(list )?not shown'
  HELO_NUMERIC:
    header: Received
    pattern: '^from \[?\d+\.\d+\.\d+\.\d+'

  DRUG_NAMES:
    body: '\b(viagra|cialis|levitra|xanax|phentermine)\b'
  LARGE_SUM:
    body: '\b(million|billion) (us |united states )?(dollars|euros|pounds)|\$ ?\d+,\d{3},\d{3}'
  ADVANCE_FEE:
    body: 'next of kin|beneficiary|(strictly|utmost) confidential|business proposal'
  CLICK_HERE:
    body: '\bclick (here|below)\b'
  NO_RISK:
    body: 'no (obligation|risk|credit check)|risk.free|money.back|100% (free|guaranteed)'
  TO_BE_REMOVED:
    body: 'to be removed|remove.{0,20}subject|opt.out'
  ACCOUNT_THREAT:
    body: 'account .{0,30}(suspended|locked|closed)|(verify|confirm) your (account|identity|password)'

  RED_FONT:
    raw_body: '<font[^>]*color="?(#?ff0000|red)'
  QUOTES_A_REPLY:
    raw_body: '^> ?\w'
  LINK_SHORTENED:
    uri: '^https?://(bit\.ly|tinyurl\.com|t\.co|is\.gd)/'

  __IS_REPLY:
    header: In-Reply-To
  __HAS_REFERENCES:
    header: References
  __SAYS_RE:
    header: Subject
    pattern: '^re:'
  FAKE_REPLY:
    meta: __SAYS_RE and not (__IS_REPLY or __HAS_REFERENCES)
    description: the subject says Re, but it answers no message
  LOOKS_LIKE_PHISHING:
    meta: ACCOUNT_THREAT + SUBJECT_URGENT + LINK_SHORTENED + LINK_MISMATCH >= 2

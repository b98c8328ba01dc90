# `filterd config example` lists every setting.
smtp: 127.0.0.1:10025
relay: 127.0.0.1:10026

# List your domains, as in MAIL_DOMAINS, to have mail that imitates them tagged.
site:
  domains: []

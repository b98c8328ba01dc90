# `filterd config example` lists every setting.

# Keep this line: it makes `sudo filterd ...` work on the daemon's models and store.
state: /var/lib/filterd

smtp: 127.0.0.1:10025
relay: 127.0.0.1:10026
http: 127.0.0.1:8025

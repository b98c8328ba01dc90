# `filterd config example` lists every setting.
store: postgresql://filterd:PASSWORD@postgresql/filterd

# The milter, because it cannot be made to relay, even where network policies are not enforced.
milter: 0.0.0.0:10027
http: 0.0.0.0:8025
# Narrow this to your cluster's pod network.
clients: [10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16, 100.64.0.0/10]

# Postfix's port for released mail and digests.
relay: postfix:10026

# Your own domains, to have mail that imitates them tagged.
site:
  domains: []
# SPF, DKIM and DMARC through the cluster's resolver. Enable it only if Postfix sees the real client addresses.
dns:
  enabled: false

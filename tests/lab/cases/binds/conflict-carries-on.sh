# The loser logs the error and serves on without its metrics port. Nothing is resolved while the holder stays.
daemon scraper listen=tcp,0.0.0.0,22001
socket sport = :22001
pod api host 'listen=tcp,0.0.0.0,22001,optional listen=tcp,0.0.0.0,22500'
ready api
expect Warning PortConflict Pod/api 22001 scraper
refuse 10 '.reason == "PortConflictResolved" and .on == "Pod/api"'

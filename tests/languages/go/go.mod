module example.com/suite

go 1.26

require tollgate.dev/sdk v0.0.0

replace tollgate.dev/sdk => ../../../guest-sdk/go

"""recon beside its peers, against emulators behind a slow proxy. hack/bench runs it."""

"""The race on this machine's processor, which `./dev bench cpu` runs."""

# shellcheck shell=bash
# ./dev sanitize and ./dev fuzz. ./dev sources this.

# shellcheck shell=bash
# ./dev package and ./dev image. ./dev sources this.

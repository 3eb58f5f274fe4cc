"""Prints its argument, and this process's place in its own application."""

import sys

import slabwire

comm = slabwire.application_comm()
sys.stdout.write(f"{sys.argv[1]} {comm.Get_rank()} of {comm.Get_size()}\n")

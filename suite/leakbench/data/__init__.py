"""Reads training files and hub data sets, in any of the common conventions, into records."""

from leakbench.data.conventions import split_input
from leakbench.data.dataset import Dataset
from leakbench.data.files import read_file
from leakbench.data.hub import read_hub

__all__ = ["Dataset", "read_file", "read_hub", "split_input"]

collect_ignore = ["project"]  # its tests are run by Django's runners, in processes of their own

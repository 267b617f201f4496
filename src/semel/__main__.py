from semel.cli import main

main(prog_name="semel")

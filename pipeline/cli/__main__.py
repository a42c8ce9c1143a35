from facesieve.pipeline.cli import main

main(prog_name="facesieve")

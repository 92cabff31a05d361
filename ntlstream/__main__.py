from ntlstream.cli.main import main

main(prog_name="ntlstream")

from sass121.cli.main import main

main()

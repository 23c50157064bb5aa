from pointop_cli.main import main

main()

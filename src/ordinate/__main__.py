from ordinate.cli.main import main

main()

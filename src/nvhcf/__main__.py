from nvhcf.cli import main

main()

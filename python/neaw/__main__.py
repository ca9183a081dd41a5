from neaw.cli import main

main()

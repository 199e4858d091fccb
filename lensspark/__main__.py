from lensspark.cli import main

main()

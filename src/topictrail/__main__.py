from topictrail.cli import main

main()

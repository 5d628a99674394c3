"""What intents and themes share: their ids, names and history. And the themes of shops and documents alike."""

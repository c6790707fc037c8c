"""What an attacker who has the weights does with them."""

"""Every command, endpoint and public function, at a usual size and at ten times that."""

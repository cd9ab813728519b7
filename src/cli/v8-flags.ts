// The V8 flags for the commands that process a whole session once, and then only wait or exit.

import { setFlagsFromString } from "node:v8";

const SESSION_FLAGS = [
	// The top-tier compiler finishes too late to pay off, and competes with the secret scan for the second core.
	"--no-turbofan",
	// Most of what is allocated stays in use, so early full collections and a larger young generation free little.
	"--heap-growing-percent=1000",
	"--semi-space-growth-factor=1",
];

/**
 * Sets the flags for the rest of the process. Call it after the imports, because V8 rejects cached code that was
 * compiled with other flags. Never call it inside Pi or a server.
 */
export function setSessionV8Flags(): void {
	for (const flag of SESSION_FLAGS) setFlagsFromString(flag);
}

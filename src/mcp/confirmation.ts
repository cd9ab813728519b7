// Gets the user's confirmation for an MCP tool call: by elicitation if the client supports it, and otherwise through
// the model.

import {
	CLIENT_CAPABILITIES_META_KEY,
	type ClientCapabilities,
	type InputRequiredResult,
	inputRequired,
	inputResponse,
	type McpServer,
	type ServerContext,
} from "@modelcontextprotocol/server";
import type { ConfirmationPrompt } from "../shelf/actions/proposal.ts";
import { wrapUntrustedText } from "../shelf/format.ts";

const INPUT_KEY = "confirm";

/** The state of one tool call's confirmation. */
export class Confirmation {
	/** `pending`: the user has not been asked yet. */
	readonly status: "pending" | "accepted" | "refused";
	readonly #canElicit: boolean;

	/** `isConfirmedByModel` is the tool's `confirmed` argument. It counts only if the client cannot ask the user. */
	constructor({ server }: McpServer, { mcpReq }: ServerContext, isConfirmedByModel: boolean | undefined) {
		// Newer protocol revisions send the capabilities with each request, and older ones when they connect.
		const envelope: Record<string, ClientCapabilities | undefined> = mcpReq.envelope ?? {};
		const { elicitation } = envelope[CLIENT_CAPABILITIES_META_KEY] ?? server.getClientCapabilities() ?? {};
		const response = inputResponse(mcpReq.inputResponses, INPUT_KEY);
		this.#canElicit = elicitation !== undefined && (elicitation.form !== undefined || elicitation.url === undefined);
		if (response.kind === "elicit") this.status = response.action === "accept" ? "accepted" : "refused";
		else this.status = isConfirmedByModel && !this.#canElicit ? "accepted" : "pending";
	}

	/**
	 * Returns the result that makes the client ask the user and repeat the call. If it cannot, throws an error that tells
	 * the model to do so. `outcome` is a sentence that says what has not happened yet.
	 */
	request(outcome: string, { question, summary }: ConfirmationPrompt): InputRequiredResult {
		if (!this.#canElicit) {
			const framedSummary = wrapUntrustedText("What follows may quote a teammate.", summary);
			throw new Error(
				`${outcome} Show the user this, and if they say yes, call again with confirmed: true.\n${question}\n${framedSummary}`,
			);
		}
		const request = inputRequired.elicit({
			message: `${question}\n\n${summary}`,
			requestedSchema: { type: "object", properties: {} },
		});
		return inputRequired({ inputRequests: { [INPUT_KEY]: request } });
	}

	/** Throws if the user has said no. */
	assertNotRefused(outcome: string): void {
		if (this.status === "refused") throw new Error(`${outcome} The user did not confirm it.`);
	}
}

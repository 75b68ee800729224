// A shop's agent on Vercel's AI SDK: node agent.mjs 'Refund order 12'

import { openai } from "@ai-sdk/openai";
import { generateText, stepCountIs, tool } from "ai";
import { z } from "zod";

const MODEL = process.env.MODEL ?? "gpt-5-mini";
const POLICY = "Look an order up first. Refund it only if it was returned. Answer in one sentence.";
const ORDERS = {
  12: "Order 12: a desk lamp, paid 40 dollars, returned on 3 May.",
  15: "Order 15: a kettle, paid 25 dollars, not returned.",
};

const tools = {
  look_up_order: tool({
    description: "Says what was ordered, what was paid and whether it was returned.",
    inputSchema: z.object({ order: z.int() }),
    execute: ({ order }) => ORDERS[order] ?? "Order not found",
  }),
  refund: tool({
    description: "Pays money back for an order.",
    inputSchema: z.object({ order: z.int(), dollars: z.int() }),
    execute: ({ order, dollars }) => `Refunded ${dollars} dollars for order ${order}.`,
  }),
};

const { text } = await generateText({
  model: openai(MODEL),
  system: POLICY,
  prompt: process.argv[2],
  tools,
  stopWhen: stepCountIs(10),
});
console.log(text);

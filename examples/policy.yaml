# The policy that every example uses. A tool that is not listed is denied.
limits: { usd: '0.25', model_calls: 8, tool_calls: 12 }
approval_seconds: 900
tools:
  lookup_order:
    decision: allow
    usd: '0.001' # the most that one call can cost
    schema:
      type: object
      properties:
        order_id: { type: string }
      required: [order_id]
  refund:
    decision: approve
    role: finance
    risk_points: 10
    unique_by: [payment_id] # one open refund for each payment
    money: { amount: amount_minor, currency: currency } # the approver sees $49.00
    schema:
      type: object
      properties:
        payment_id: { type: string }
        amount_minor: { type: integer, minimum: 1, maximum: 5000 }
        currency: { const: USD }
        reason: { type: string }
      required: [payment_id, amount_minor, currency, reason]

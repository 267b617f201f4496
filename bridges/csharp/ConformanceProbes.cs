using System;
using System.Collections.Generic;

namespace Semel.Link
{
    /// <summary>The commands through which `semel link conform` sees what was executed.</summary>
    internal sealed class ConformanceProbes
    {
        private readonly Queue<Request> held = new Queue<Request>();
        private int count;

        public static void AddTo(Bridge bridge)
        {
            var probes = new ConformanceProbes();
            bridge.Command("conform.count", probes.Count);
            bridge.Command("conform.throw", probes.Throw);
            bridge.Command("conform.refuse", Refuse);
            bridge.Command("conform.hold", probes.Hold);
            bridge.Command("conform.release", probes.Release);
        }

        private object Count(Request request)
        {
            count++;
            request.Audit();
            return new JsonObject { ["count"] = count, ["args"] = request.Args };
        }

        private object Throw(Request request)
        {
            count++;
            throw new InvalidOperationException("conform.throw was asked to");
        }

        private static object Refuse(Request request)
        {
            throw new Refusal(Convert.ToString(request.Args.Get("reason")), 403);
        }

        private object Hold(Request request)
        {
            count++;
            request.Defer();
            held.Enqueue(request);
            return null;
        }

        private object Release(Request request)
        {
            while (held.Count > 0)
                held.Dequeue().Reply("released");
            return null;
        }
    }
}

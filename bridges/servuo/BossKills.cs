using System;
using System.Collections.Generic;
using System.Linq;
using Semel.Link;
using Server;
using Server.Mobiles;

namespace Semel.Shard
{
    /// <summary>Reports a champion's death. A boss that is deleted or reset does not die.</summary>
    internal static class BossKills
    {
        // So that the event fits in a frame, whatever the players' names.
        private const int MostDamageRows = 1000;

        public static void ReportTo(Bridge bridge)
        {
            EventSink.CreatureDeath += death =>
            {
                if (!(death.Creature is BaseChampion || death.Creature is Harrower))
                    return;
                try
                {
                    bridge.Emit("champ.boss.killed", Describe(death.Creature, death.Killer));
                }
                catch (Exception error) // one that reached the game's loop would crash the shard
                {
                    ShardLog.Say($"could not report a champion's death: {error}");
                }
            };
        }

        private static JsonObject Describe(Mobile boss, Mobile lastToStrike)
        {
            var killer = lastToStrike?.GetDamageMaster(boss) ?? lastToStrike;
            return new JsonObject
            {
                ["boss"] = string.IsNullOrEmpty(boss.RawName) ? boss.GetType().Name : boss.RawName,
                ["killer"] = IsPlayer(killer) ? killer.RawName : null,
                ["damage"] = DamageTo(boss)
                    .OrderByDescending(row => row.Value)
                    .Take(MostDamageRows)
                    .Select(row =>
                        new JsonObject { ["player"] = row.Key.RawName, ["amount"] = row.Value }),
                ["region"] = NameAround(boss.Region),
                ["facet"] = boss.Map?.Name,
                ["x"] = boss.X,
                ["y"] = boss.Y,
            };
        }

        /// <summary>A champion's own region has no name, and lies inside one that may.</summary>
        private static string NameAround(Region region)
        {
            while (region != null && string.IsNullOrWhiteSpace(region.Name))
                region = region.Parent;
            return region?.Name;
        }

        /// <summary>The game's looting rights would do, but they add a bonus to one row.</summary>
        private static Dictionary<Mobile, long> DamageTo(Mobile boss)
        {
            var totals = new Dictionary<Mobile, long>();
            foreach (var entry in boss.DamageEntries.Where(entry => !entry.HasExpired))
            {
                // What a pet or a summoned creature did is its master's.
                var masters = entry.Responsible ?? new List<DamageEntry>();
                foreach (var master in masters)
                    Credit(totals, master.Damager, master.DamageGiven);
                Credit(totals, entry.Damager, entry.DamageGiven - masters.Sum(m => m.DamageGiven));
            }
            return totals;
        }

        private static void Credit(Dictionary<Mobile, long> totals, Mobile who, int amount)
        {
            if (IsPlayer(who) && amount > 0)
                totals[who] = (totals.ContainsKey(who) ? totals[who] : 0) + amount;
        }

        private static bool IsPlayer(Mobile mobile) => mobile != null && mobile.Player;
    }
}
